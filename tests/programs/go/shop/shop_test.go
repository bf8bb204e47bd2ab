package shop

import "testing"

func TestWork(t *testing.T) {
	Work(3)
}

func TestLoop(t *testing.T) {
	if Loop(4) != 2 {
		t.Fail()
	}
}
