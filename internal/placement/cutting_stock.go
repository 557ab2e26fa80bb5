package placement

import (
	"cmp"
	"slices"
)

const (
	// maxSizes bounds the rows of the linear program.
	maxSizes = 40
	// laterDiscount is the value of a remainder that is sure to be filled, relative to one filled now.
	laterDiscount = 0.99
	epsilon       = 1e-9
)

// remainderValues returns the value in milli of each remainder of a GPU, given how often each
// fraction arrives.
//
// To pack the fractions on the fewest GPUs is the cutting-stock problem (Gilmore and Gomory, 1961).
// The dual of its linear program prices each size by the GPUs that one more such task would take:
// an 800 that nothing pairs with costs a whole GPU, and a 100 that fills a gap costs nothing. A
// remainder is worth the highest-priced set of sizes that fits in it.
func remainderValues(fractions *[Whole]float64) (value [Whole]float64) {
	lp := solveCuttingStock(commonSizes(fractions))
	for r := range value {
		value[r] = laterDiscount * Whole * min(lp.bestPrice[r], 1)
	}
	return value
}

// commonSizes keeps the most frequent sizes, and rounds the others up to one of those.
func commonSizes(fractions *[Whole]float64) (sizes []int, parts []float64) {
	total := 0.0
	for size, weight := range fractions {
		if weight > 0 {
			sizes, total = append(sizes, size), total+weight
		}
	}
	slices.SortFunc(sizes, func(a, b int) int {
		// Among equally frequent sizes, those that stay are spread over the whole range.
		return cmp.Or(cmp.Compare(fractions[b], fractions[a]), cmp.Compare(mixBits(uint64(a)), mixBits(uint64(b))))
	})
	sizes = sizes[:min(len(sizes), maxSizes)]
	slices.Sort(sizes)
	parts = make([]float64, len(sizes))
	for size, weight := range fractions {
		if at, _ := slices.BinarySearch(sizes, size); weight > 0 {
			parts[min(at, len(sizes)-1)] += weight / total
		}
	}
	return sizes, parts
}

// cuttingStock is the revised simplex method with generated columns. A column is the number of each size
// on one GPU, at a cost of 1, or a surplus of one size, at no cost.
type cuttingStock struct {
	sizes []int
	// inverse is that of the basis, and costs and amounts are those of its columns.
	inverse        [][]float64
	costs, amounts []float64
	// bestPrice is the highest price of a set of sizes that fits in each amount of milli. last is the
	// index of one size of that set, or -1.
	bestPrice [Whole + 1]float64
	last      [Whole + 1]int
}

// solveCuttingStock starts with each size on GPUs of its own.
func solveCuttingStock(sizes []int, parts []float64) *cuttingStock {
	lp := &cuttingStock{sizes: sizes, costs: slices.Repeat([]float64{1}, len(sizes))}
	for i, size := range sizes {
		row := make([]float64, len(sizes))
		row[i] = 1 / float64(Whole/size)
		lp.inverse, lp.amounts = append(lp.inverse, row), append(lp.amounts, parts[i]*row[i])
	}
	for range 50 * len(lp.sizes) {
		column, cost := lp.improvingColumn()
		if column == nil {
			break
		}
		lp.pivot(column, cost)
	}
	lp.solveKnapsack(lp.prices())
	return lp
}

func (lp *cuttingStock) prices() []float64 {
	prices := make([]float64, len(lp.sizes))
	for i, row := range lp.inverse {
		for j, x := range row {
			prices[j] += lp.costs[i] * x
		}
	}
	return prices
}

// solveKnapsack sets bestPrice and last.
func (lp *cuttingStock) solveKnapsack(prices []float64) {
	for r := range lp.bestPrice {
		lp.bestPrice[r], lp.last[r] = 0, -1
	}
	for j, size := range lp.sizes {
		// A size that is worth no more than the smaller ones in its place adds nothing.
		if prices[j] <= lp.bestPrice[size]+epsilon {
			continue
		}
		for r := size; r <= Whole; r++ {
			if price := lp.bestPrice[r-size] + prices[j]; price > lp.bestPrice[r] {
				lp.bestPrice[r], lp.last[r] = price, j
			}
		}
	}
}

// improvingColumn returns a column that lowers the cost, or nil at the optimum.
func (lp *cuttingStock) improvingColumn() (column []float64, cost float64) {
	prices := lp.prices()
	column = make([]float64, len(prices))
	if j := slices.IndexFunc(prices, func(price float64) bool { return price < -epsilon }); j >= 0 {
		column[j] = -1
		return column, 0
	}
	lp.solveKnapsack(prices)
	if lp.bestPrice[Whole] < 1+1e-6 {
		return nil, 0
	}
	for r := Whole; lp.last[r] >= 0; r -= lp.sizes[lp.last[r]] {
		column[lp.last[r]]++
	}
	return column, 1
}

func (lp *cuttingStock) pivot(column []float64, cost float64) {
	step, out := make([]float64, len(column)), -1
	for i, row := range lp.inverse {
		for j, x := range row {
			step[i] += x * column[j]
		}
		if step[i] > epsilon && (out < 0 || lp.amounts[i]/step[i] < lp.amounts[out]/step[out]) {
			out = i
		}
	}
	if out < 0 {
		return
	}
	for j := range column {
		lp.inverse[out][j] /= step[out]
	}
	lp.amounts[out], lp.costs[out] = lp.amounts[out]/step[out], cost
	for i, row := range lp.inverse {
		if i == out {
			continue
		}
		for j := range row {
			row[j] -= step[i] * lp.inverse[out][j]
		}
		lp.amounts[i] -= step[i] * lp.amounts[out]
	}
}
