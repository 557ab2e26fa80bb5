package view

import (
	"fmt"
	"strings"
)

// ParseSort reads the value of --sort, such as "P,-p", and returns the order that it asks for. A key is the letter of a
// field, or its name.
func (f Fields[Row]) ParseSort(keys string) (func(a, b Row) int, error) {
	var orders []func(a, b Row) int
	for _, key := range List(keys) {
		name := strings.TrimLeft(key, "+-#")
		field := f.byLetter(name)
		if field == nil {
			field = f.byName(name)
		}
		if field == nil {
			return nil, fmt.Errorf("Invalid sort specification: %s", key) //nolint:staticcheck // This is Slurm's message.
		}
		order := field.Order
		if order == nil {
			order = func(a, b Row) int { return strings.Compare(field.Text(a), field.Text(b)) }
		}
		if ascending := order; strings.HasPrefix(key, "-") {
			order = func(a, b Row) int { return ascending(b, a) }
		}
		orders = append(orders, order)
	}
	return func(a, b Row) int {
		for _, order := range orders {
			if result := order(a, b); result != 0 {
				return result
			}
		}
		return 0
	}, nil
}

// CompareHosts orders the names of nodes, with n2 before n10.
func CompareHosts(a, b string) int {
	stemA, stemB := strings.TrimRight(a, "0123456789"), strings.TrimRight(b, "0123456789")
	if stemA == stemB && len(a) != len(b) {
		return len(a) - len(b)
	}
	if stemA != stemB {
		return strings.Compare(stemA, stemB)
	}
	return strings.Compare(a, b)
}
