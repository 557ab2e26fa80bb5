package jobspec

import (
	"bytes"
	"compress/flate"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/hashicorp/nomad/api"
)

// MarkPrefix starts the attribute of the constraint that holds a mark.
const MarkPrefix = "caravan-admitted:"

const (
	markVersion = "v1:"
	maxMarkSize = 16 << 20
)

// Mark says how a job was admitted and how to hold it again. It stands where the hold stood, as
// a constraint that every node meets: unlike meta, that can change without restarting anything,
// and it stays out of the tasks' environment.
type Mark struct {
	// Token is that of the attempt. It is empty in a mark that DisableDeployments has made.
	Token string `json:"token"`
	// Groups has the jobspec's groups in their order, and then those added since.
	Groups []MarkedGroup `json:"groups"`
	Hold   object        `json:"hold"`
	Edits  []undoStep    `json:"edits"`
	// PlacementBlocked makes the mark a constraint that no node meets. Nomad then places nothing, and leaves
	// what runs alone.
	PlacementBlocked bool `json:"closed,omitempty"`
}

// MarkedGroup is a group of an admitted job.
type MarkedGroup struct {
	Name string `json:"name"`
	// SpecIndex is the index in the jobspec of this group, or of the one that it was added to.
	SpecIndex int  `json:"from"`
	Added     bool `json:"added,omitempty"`
	// Count is the count as registered, Want is the count that it is to reach, and Asked is the count in the
	// jobspec.
	Count int `json:"count"`
	Want  int `json:"want"`
	Asked int `json:"asked"`
}

func (m *Mark) group(name string) (*MarkedGroup, bool) {
	i := slices.IndexFunc(m.Groups, func(g MarkedGroup) bool { return g.Name == name })
	if i < 0 {
		return nil, false
	}
	return &m.Groups[i], true
}

func isMark(c *api.Constraint) bool { return c != nil && strings.HasPrefix(c.LTarget, MarkPrefix) }

// compressors keeps flate's writers for reuse, since each takes a megabyte.
var compressors = sync.Pool{New: func() any {
	compressor, _ := flate.NewWriter(nil, flate.BestSpeed) // Only the level could be wrong.
	return compressor
}}

func (m *Mark) constraint() (object, error) {
	var packed bytes.Buffer
	compressor := compressors.Get().(*flate.Writer)
	defer compressors.Put(compressor)
	compressor.Reset(&packed)
	if err := errors.Join(json.NewEncoder(compressor).Encode(m), compressor.Close()); err != nil {
		return nil, fmt.Errorf("write the admission mark: %w", err)
	}
	operator := "is_set"
	if m.PlacementBlocked {
		operator = "is_not_set"
	}
	return constraint(MarkPrefix+markVersion+base64.RawURLEncoding.EncodeToString(packed.Bytes()), operator, ""), nil
}

// findMark returns the mark of an admitted job, and its index among the job's constraints.
func findMark(job object) (*Mark, int, error) {
	for i, item := range list(job["Constraints"]) {
		c, _ := item.(object)
		target, _ := c["LTarget"].(string)
		if body, ok := strings.CutPrefix(target, MarkPrefix); ok {
			mark, err := decodeMark(body)
			return mark, i, err
		}
	}
	return nil, 0, errors.New("the job has no admission mark")
}

func decodeMark(body string) (*Mark, error) {
	body, ok := strings.CutPrefix(body, markVersion)
	if !ok {
		return nil, errors.New("the job was admitted by a newer controller")
	}
	decompressor := flate.NewReader(base64.NewDecoder(base64.RawURLEncoding, strings.NewReader(body)))
	data, err := io.ReadAll(io.LimitReader(decompressor, maxMarkSize))
	mark := &Mark{}
	if err == nil {
		err = DecodeJSON(data, mark)
	}
	if err != nil {
		return nil, fmt.Errorf("the job's admission mark is damaged: %w", err)
	}
	if mark.Hold["LTarget"] != HoldAttribute {
		return nil, errors.New("the job's admission mark has no hold")
	}
	return mark, nil
}

// undoAdmission is the inverse of Admit, and of any Resize since. A count that somebody else has changed stays
// changed.
func undoAdmission(admitted []byte) (held []byte, mark *Mark, err error) {
	held, err = rewrite(admitted, func(job object) error {
		var at int
		mark, at, err = findMark(job)
		if err != nil {
			return err
		}
		list(job["Constraints"])[at] = mark.Hold
		var kept []any
		for _, group := range objects(job["TaskGroups"]) {
			name, _ := group["Name"].(string)
			marked, ok := mark.group(name)
			if ok && marked.Added {
				continue
			}
			if ok && fmt.Sprint(group["Count"]) == fmt.Sprint(marked.Count) {
				group["Count"] = marked.Asked
			}
			kept = append(kept, group)
		}
		job["TaskGroups"] = kept
		if slices.ContainsFunc(mark.Groups, func(g MarkedGroup) bool { return g.SpecIndex < 0 || g.SpecIndex >= len(kept) }) {
			return errors.New("the admitted job has lost a group")
		}
		if err := undo(job, mark.Edits); err != nil {
			return err
		}
		dropRepeatedConstraints(job)
		for _, group := range objects(job["TaskGroups"]) {
			widenScaling(group)
		}
		return nil
	})
	return held, mark, err
}

// widenScaling widens a group's scaling block to allow its count, which may have been set while the admitted
// group had no such block. Nomad would refuse the held job otherwise.
func widenScaling(group object) {
	scaling := objectAt(group, []string{"Scaling"})
	number := func(value any) (int, bool) {
		n, err := strconv.Atoi(fmt.Sprint(value))
		return n, err == nil
	}
	count, _ := number(group["Count"])
	if least, set := number(scaling["Min"]); set && count < least {
		scaling["Min"] = count
	}
	if most, set := number(scaling["Max"]); set && count > most {
		scaling["Max"] = count
	}
}
