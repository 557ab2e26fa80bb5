//go:build !linux

package batch

import "errors"

// Members run only under our driver, which is for Linux.
func linkToMemory(_, _ string) error { return errors.ErrUnsupported }
