package jobfile

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/hashicorp/nomad/api"
	"github.com/zclconf/go-cty/cty"

	"caravan/gangctl/internal/jobspec"
)

// holdBlock goes last in the job, where jobspec.WithHold puts the constraint too.
const holdBlock = `
  # gangctl has added the hold, which leaves the job's placement to Caravan.
  constraint {
    attribute = "` + jobspec.HoldAttribute + `"
    operator  = "is_set"
  }
`

// heldSource returns the source to store with a held job. text is the user's jobspec, and form is the
// form of the job in it. The Start and Edit buttons of Nomad's UI register the stored source, so it
// must include all that gangctl has added.
func heldSource(text, variables string, form jobspec.Form, held *jobspec.Job) (*api.JobSubmission, error) {
	if !isJSON(text) && form != jobspec.Admitted {
		if source, ok := completeHCL(text, form == jobspec.Plain, held.Namespace); ok {
			return &api.JobSubmission{Source: source, Format: "hcl2", Variables: variables}, nil
		}
	}
	// The UI takes JSON for the job itself, so it must not be wrapped in {"Job": ...}.
	var indented bytes.Buffer
	if err := json.Indent(&indented, held.Raw, "", "  "); err != nil {
		return nil, fmt.Errorf("write the job as JSON: %w", err)
	}
	return &api.JobSubmission{Source: indented.String(), Format: "json"}, nil
}

// completeHCL adds the namespace and perhaps the hold at the end of the job's block, and changes
// no other byte. It reports false if it can't find that block.
func completeHCL(text string, addHold bool, namespace string) (string, bool) {
	file, problems := hclsyntax.ParseConfig([]byte(text), "", hcl.InitialPos)
	if problems.HasErrors() {
		return "", false
	}
	blocks := file.Body.(*hclsyntax.Body).Blocks
	i := slices.IndexFunc(blocks, func(b *hclsyntax.Block) bool { return b.Type == "job" })
	if i < 0 || blocks[i].OpenBraceRange.Start.Line == blocks[i].CloseBraceRange.Start.Line {
		return "", false
	}
	var added strings.Builder
	if _, named := blocks[i].Body.Attributes["namespace"]; !named && namespace != api.DefaultNamespace {
		fmt.Fprintf(&added, "\n  namespace = %s\n", hclwrite.TokensForValue(cty.StringVal(namespace)).Bytes())
	}
	if addHold {
		added.WriteString(holdBlock)
	}
	end := blocks[i].CloseBraceRange.Start.Byte
	return text[:end] + added.String() + text[end:], true
}
