package option

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// parseGPUs reads "COUNT" or "TYPE:COUNT".
func parseGPUs(text string) (gpus GPUs, err error) {
	if strings.Contains(text, ",") {
		return gpus, errors.New("a job has GPUs of one type")
	}
	colon := strings.LastIndex(text, ":")
	gpus.Type = text[:max(colon, 0)]
	if gpus.Count, err = nonNegative(text[colon+1:]); err != nil {
		return gpus, errors.New("write a whole number, or a type and a number, as in a100:2")
	}
	return gpus, nil
}

// parseResource reads "NAME", "NAME:COUNT", "NAME:TYPE" or "NAME:TYPE:COUNT", with or without "gres/" before it.
func parseResource(text string) (name string, gpus GPUs, err error) {
	text = strings.TrimPrefix(strings.TrimPrefix(text, "gres/"), "gres:")
	name, rest, _ := strings.Cut(strings.Replace(text, "=", ":", 1), ":")
	if _, err := strconv.ParseFloat(rest, 64); err != nil && !strings.Contains(rest, ":") {
		return name, GPUs{Type: rest, Count: 1}, nil
	}
	gpus, err = parseGPUs(rest)
	return name, gpus, err
}

func (o *Options) readGres(text string) error {
	if o.Origins["gpus-per-node"].Text == "" {
		// They come from an earlier --gres, which this one replaces.
		delete(o.Origins, "gpus-per-node")
		o.GPUsPerNode = GPUs{}
	}
	o.Shards, o.MPSPercent, o.NoGres = GPUs{}, GPUs{}, strings.EqualFold(text, "none")
	if o.NoGres || text == "" {
		return nil
	}
	var names []string
	for item := range strings.SplitSeq(text, ",") {
		name, gpus, err := parseResource(item)
		switch names = append(names, name); {
		case name != "gpu" && name != "shard" && name != "mps":
			return fmt.Errorf("Invalid generic resource (gres) specification: there is only gpu, shard and mps, and no %.40q", name) //nolint:staticcheck // People search for Slurm's words.
		case err != nil:
			return err
		case len(names) > 1:
			return errors.New("a job has either whole GPUs of one type, or a fraction of one")
		case name == "shard":
			o.Shards = gpus
		case name == "mps":
			o.MPSPercent = gpus
		default:
			o.GPUsPerNode = gpus
			o.standsFor("gres", "gpus-per-node")
		}
	}
	return nil
}

func (o *Options) readTresPerTask(text string) error {
	for item := range strings.SplitSeq(text, ",") {
		switch name, amount, err := parseResource(item); {
		case err != nil:
			return err
		case name == "cpu" && amount.Type == "" && amount.Count > 0:
			o.CPUsPerTask = amount.Count
			o.standsFor("tres-per-task", "cpus-per-task")
		case name == "gpu":
			o.GPUsPerTask = amount
			o.standsFor("tres-per-task", "gpus-per-task")
		default:
			return fmt.Errorf("%.40q is neither cpu=N nor gres/gpu=N", item)
		}
	}
	return nil
}

// standsFor notes that an option counts as another, which has no text of its own.
func (o *Options) standsFor(given, meant string) {
	o.Origins[meant] = Origin{Source: o.Origins[given].Source, Place: o.Origins[given].Place}
}
