package gpu

import (
	"fmt"
	"time"
)

// Probed is what one look at a GPU found. It is the JSON of `nomad-device-caravan probe`.
type Probed struct {
	Index int `json:"index"`
	// UUID and Model are empty if the GPU didn't say.
	UUID  string `json:"uuid,omitempty"`
	Model string `json:"model,omitempty"`
	// LeftOut says why the device plugin would not offer the GPU. An unhealthy GPU is still offered.
	LeftOut string `json:"left_out,omitempty"`
}

// Probe looks at all GPUs at once, and waits no longer than timeout for their answers. A call
// that hangs is left running, so the library can't be closed afterwards.
func Probe(library Library, timeout time.Duration) ([]Probed, error) {
	count, err := library.Count()
	if err != nil {
		return nil, err
	}
	found, answers := make([]Probed, count), make(chan Probed, count)
	for index := range count {
		found[index] = Probed{Index: index, LeftOut: fmt.Sprintf("it didn't answer within %s", timeout)}
		go func() { answers <- probeOne(library, index) }()
	}
	expired := time.After(timeout)
	for range count {
		select {
		case answer := <-answers:
			found[answer.Index] = answer
		case <-expired:
			return found, nil
		}
	}
	return found, nil
}

func probeOne(library Library, index int) Probed {
	info, err := library.Describe(index)
	if err != nil {
		return Probed{Index: index, LeftOut: err.Error()}
	}
	probed := Probed{Index: index, UUID: info.UUID, Model: info.Model}
	if status, err := library.Status(info.UUID); err == nil && status.MIG {
		probed.LeftOut = "it is in MIG mode"
	}
	return probed
}
