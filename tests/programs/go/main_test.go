package main

import "testing"

func TestObey(t *testing.T) {
	if obey("loop", "6") != 3 {
		t.Fail()
	}
}
