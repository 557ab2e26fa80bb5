package format

import "fmt"

// Unknown stands for a use that has no samples.
const Unknown = "unknown"

// Use returns a percentage of a GPU's time, such as "35%", or Unknown for nil. Only no use at all is "0%".
func Use(percent *float64) string {
	switch {
	case percent == nil:
		return Unknown
	case *percent > 0 && *percent < 1:
		return "<1%"
	}
	return fmt.Sprintf("%.0f%%", *percent)
}
