package jobfile

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
	hcljson "github.com/hashicorp/hcl/v2/json"
	"github.com/zclconf/go-cty/cty"

	"caravan/internal/suggest"
)

const variablePrefix = "NOMAD_VAR_"

// variables are the values that the user gave for a jobspec. Nomad's API takes them only as one
// file that sets each once, and ignores names that it doesn't know.
type variables struct {
	files    []string
	assigned map[string]string
}

func (v *variables) declareFlags(flags *flag.FlagSet) {
	v.assigned = map[string]string{}
	flags.Func("var", "`name=value` of a jobspec variable; may be repeated", func(assignment string) error {
		name, value, found := strings.Cut(assignment, "=")
		if !found || !hclsyntax.ValidIdentifier(name) {
			return errors.New("write name=value")
		}
		v.assigned[name] = value
		return nil
	})
	flags.Func("var-file", "HCL or JSON `file` of jobspec variables; may be repeated", func(path string) error {
		v.files = append(v.files, path)
		return nil
	})
}

// merge returns the values as one file for Nomad's API. As with the nomad command, -var overrides
// -var-file, which overrides the environment, and a later flag overrides an earlier one.
func (v *variables) merge(ctx context.Context, path, jobspec string) (string, error) {
	declared, err := declarations(path, jobspec)
	if err != nil && len(v.files)+len(v.assigned) > 0 {
		return "", err // Otherwise Nomad says what is wrong with the jobspec.
	}
	values := map[string]cty.Value{}
	var problems []error
	assign := func(origin, name, text string) {
		value, err := declared[name].parseValue(text)
		values[name] = value
		if err != nil {
			problems = append(problems, fmt.Errorf("%s%s: %w", origin, name, err))
		}
	}
	known := slices.Sorted(maps.Keys(declared))
	for _, name := range known {
		if text, set := os.LookupEnv(variablePrefix + name); set {
			assign(variablePrefix, name, text)
		}
	}
	for _, path := range v.files {
		problems = append(problems, readVariableFile(ctx, path, values))
	}
	for _, name := range slices.Sorted(maps.Keys(v.assigned)) {
		switch {
		case slices.Contains(known, name):
			assign("-var ", name, v.assigned[name])
		case len(known) == 0:
			problems = append(problems, fmt.Errorf("-var %s: the jobspec has no variables", name))
		default:
			problems = append(problems, fmt.Errorf("-var %s: the jobspec has no such variable; the nearest is %q", name, suggest.Nearest(name, known)))
		}
	}
	if err := errors.Join(problems...); err != nil {
		return "", err
	}
	merged := hclwrite.NewEmptyFile()
	for _, name := range known {
		if value, set := values[name]; set {
			merged.Body().SetAttributeValue(name, value)
		}
	}
	return string(merged.Bytes()), nil
}

func readVariableFile(ctx context.Context, path string, values map[string]cty.Value) error {
	text, err := readText(ctx, path, nil)
	if err != nil {
		return fmt.Errorf("-var-file: %w", err)
	}
	var file *hcl.File
	var problems hcl.Diagnostics
	if isJSON(text) {
		file, problems = hcljson.Parse([]byte(text), path)
	} else {
		file, problems = hclsyntax.ParseConfig([]byte(text), path, hcl.InitialPos)
	}
	if problems.HasErrors() {
		return problems
	}
	attributes, problems := file.Body.JustAttributes()
	for _, name := range slices.Sorted(maps.Keys(attributes)) {
		value, more := attributes[name].Expr.Value(nil)
		values[name], problems = value, problems.Extend(more)
	}
	if problems.HasErrors() {
		return problems
	}
	return nil
}

// declaration is what a jobspec says of a variable.
type declaration struct {
	// compound is set for a list, a map or the like, whose value is written in HCL.
	compound bool
}

func (d declaration) parseValue(text string) (cty.Value, error) {
	if !d.compound {
		return cty.StringVal(text), nil
	}
	if expression, problems := hclsyntax.ParseExpression([]byte(text), "", hcl.InitialPos); !problems.HasErrors() {
		if value, problems := expression.Value(nil); !problems.HasErrors() {
			return value, nil
		}
	}
	return cty.NilVal, fmt.Errorf(`%q is not a list or a map in HCL, such as ["a", "b"]`, text)
}

// declarations returns a jobspec's variables by name.
func declarations(path, jobspec string) (map[string]declaration, error) {
	declared := map[string]declaration{}
	if isJSON(jobspec) {
		return declared, nil
	}
	file, problems := hclsyntax.ParseConfig([]byte(jobspec), path, hcl.InitialPos)
	if problems.HasErrors() {
		return nil, problems
	}
	for _, block := range file.Body.(*hclsyntax.Body).Blocks {
		switch settings := block.Body.Attributes; {
		case block.Type == "variable" && len(block.Labels) == 1:
			declared[block.Labels[0]] = declarationOf(settings["type"], settings["default"])
		case block.Type == "variables":
			for name, fallback := range settings {
				declared[name] = declarationOf(nil, fallback)
			}
		}
	}
	return declared, nil
}

// declarationOf judges a variable by its type or, if it has none, by its default. Either may be nil.
func declarationOf(kind, fallback *hclsyntax.Attribute) (d declaration) {
	if kind != nil {
		_, d.compound = kind.Expr.(*hclsyntax.FunctionCallExpr)
	} else if fallback != nil {
		switch fallback.Expr.(type) {
		case *hclsyntax.TupleConsExpr, *hclsyntax.ObjectConsExpr:
			d.compound = true
		}
	}
	return d
}
