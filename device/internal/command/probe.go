package command

import (
	"encoding/json"
	"errors"
	"io"
	"time"

	"caravan/internal/gpu"
	"caravan/internal/gpu/nvml"
)

const probeTimeout = 10 * time.Second

// probe prints the GPUs that NVML finds. gangctl, which has no cgo, learns of them this way.
func probe(args []string, out io.Writer) error {
	if len(args) > 0 {
		return errors.New("probe takes no arguments")
	}
	library, err := nvml.Open("")
	if err != nil {
		return err
	}
	found, err := gpu.Probe(library, probeTimeout)
	if err != nil {
		return err
	}
	return json.NewEncoder(out).Encode(found)
}
