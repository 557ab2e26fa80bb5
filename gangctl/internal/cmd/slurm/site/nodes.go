package site

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

// Features is a --constraint. A node must have one feature of each list.
type Features [][]string

var (
	featureName = regexp.MustCompile(`^[\w.:=+-]+$`)
	errFeatures = errors.New("write features joined by & or by |, as in ib&(a100|h100); brackets and counts are not supported")
)

// Features reads a constraint, each of whose features some node must have.
func (s Site) Features(constraint string) (all Features, err error) {
	var known []string
	for _, kind := range s.NodeKinds {
		known = append(known, kind.Features...)
	}
	terms := strings.FieldsFunc(constraint, func(r rune) bool { return r == '&' || r == ',' })
	for _, term := range terms {
		if strings.HasPrefix(term, "(") && strings.HasSuffix(term, ")") {
			term = term[1 : len(term)-1]
		} else if len(terms) > 1 && strings.Contains(term, "|") {
			return nil, errFeatures
		}
		choices := strings.Split(term, "|")
		for _, feature := range choices {
			if !featureName.MatchString(feature) {
				return nil, errFeatures
			}
			if !slices.Contains(known, feature) {
				return nil, unknown("feature", feature, known)
			}
		}
		all = append(all, choices)
	}
	return all, nil
}

// Kind is a kind of node, as one job can use it.
type Kind struct {
	report.SlurmNodeKind
	// UsableGPUs counts those of the job's type.
	UsableGPUs int
}

// Kinds returns the kinds of node in a pool that have some features. gpuType may be "".
func (s Site) Kinds(pool string, features Features, gpuType string) (kinds []Kind) {
	models := regexp.MustCompile(s.ModelPattern(gpuType))
	for _, k := range s.NodeKinds {
		has := func(feature string) bool { return slices.Contains(k.Features, feature) }
		lacks := func(choices []string) bool { return !slices.ContainsFunc(choices, has) }
		if k.Pool != pool && pool != "all" || slices.ContainsFunc(features, lacks) {
			continue
		}
		kind := Kind{SlurmNodeKind: k}
		for model, count := range k.GPUs {
			if models.MatchString(model) {
				kind.UsableGPUs += count
			}
		}
		kinds = append(kinds, kind)
	}
	return kinds
}

// ModelPattern returns a regular expression for the models of a type of GPU. That for "" matches all.
func (s Site) ModelPattern(gpuType string) string {
	if gpuType == "" {
		return ""
	}
	if models, defined := s.GPUTypes[gpuType]; defined {
		return jobspec.GPUModelPattern(models)
	}
	// Slurm makes types of models by putting underscores for spaces.
	return jobspec.GPUModelPattern(slices.Compact([]string{gpuType, strings.ReplaceAll(gpuType, "_", " ")}))
}
