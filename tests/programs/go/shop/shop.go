// Package shop has a little of each kind of function and statement.
package shop

type Basket struct{ total int }

type Stack[T any] struct{ items []T }

var discount = func(price int) int {
	return price - 1
}

var opening = price(0)

func (b *Basket) Add(amount int) {
	b.total += amount
}

func (s *Stack[T]) Push(item T) {
	s.items = append(s.items, item)
}

func price(item int) int {
	// Every third item is dear.
	if item%3 == 0 {
		return 30
	} else if item%3 == 1 {
		return 10
	}

	/* The rest
	   are cheap. */
	return 2
}

func refund(
	amount int,
) int {
	return -amount
}

func nothing() {}

func Work(items int) {
	var basket Basket
	var stack Stack[string]
	for item := range items {
		switch cost := price(item); {
		case cost < 0:
			basket.Add(refund(cost))
		case cost > opening-1:
			func() {
				basket.Add(discount(cost))
			}()
		default:
			stack.Push("// } not a comment")
		}
	}
	nothing()
}

func Loop(turns int) (odd int) {
	for turn := 0; turn < turns; turn++ {
		odd += turn & 1
	}
	return odd
}
