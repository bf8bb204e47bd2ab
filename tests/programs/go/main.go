// The driver does what each line of its input says, and answers with a number.
package main

import (
	"bufio"
	"fmt"
	"os"
	"runtime/coverage"
	"strconv"
	"strings"

	"example.com/driver/early"
	"example.com/driver/shop"
)

func status(err error) int {
	if err != nil {
		return -1
	}
	return 0
}

func obey(verb, argument string) int {
	number, _ := strconv.Atoi(argument)
	switch verb {
	case "work":
		shop.Work(number)
	case "loop":
		return shop.Loop(number)
	case "spin":
		early.Spin(number)
	case "stop":
		return early.Stop()
	case "clear":
		return status(coverage.ClearCounters())
	case "write":
		return status(coverage.WriteMetaDir(argument)) + status(coverage.WriteCountersDir(argument))
	case "exit":
		os.Exit(number)
	case "panic":
		panic("as it was told to")
	}
	return 0
}

func main() {
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		verb, argument, _ := strings.Cut(input.Text(), " ")
		fmt.Println(obey(verb, argument))
	}
}
