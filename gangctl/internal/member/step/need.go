package step

import (
	"errors"
	"fmt"
	"math"
	"strconv"

	"caravan/internal/names"
)

// Need is what each step books. The zero value books nothing.
type Need struct {
	// Milli is a part of one GPU, up to 1000, or a multiple of 1000 for several whole GPUs.
	Milli int `json:"milli"`
	CPUs  int `json:"cpus"`
}

// split returns how many GPUs the need takes, and how many milli of each.
func (n Need) split() (gpus, milliPerGPU int) {
	return (n.Milli + names.WholeGPU - 1) / names.WholeGPU, min(n.Milli, names.WholeGPU)
}

// String returns the flags that ask for it.
func (n Need) String() string {
	gpus := strconv.FormatFloat(float64(n.Milli)/names.WholeGPU, 'f', -1, 64)
	switch {
	case n.CPUs == 0:
		return "-gpus " + gpus
	case n.Milli == 0:
		return fmt.Sprintf("-cpus %d", n.CPUs)
	}
	return fmt.Sprintf("-gpus %s -cpus %d", gpus, n.CPUs)
}

// ParseMilli reads a number of GPUs, as -gpus takes it.
func ParseMilli(text string) (int, error) {
	const mostGPUs = 64
	gpus, err := strconv.ParseFloat(text, 64)
	exact := gpus * names.WholeGPU
	n := int(math.Round(exact))
	switch {
	case err != nil || math.IsNaN(gpus) || gpus < 0 || gpus > mostGPUs:
		return 0, fmt.Errorf("write a fraction such as 0.25, or a whole number up to %d", mostGPUs)
	case gpus > 1 && gpus != math.Trunc(gpus):
		return 0, errors.New("a fraction lies on one GPU: write up to 1, or a whole number")
	case math.Abs(exact-float64(n)) > 1e-9 || n == 0 && gpus > 0:
		return 0, errors.New("the smallest step is 0.001")
	}
	return n, nil
}
