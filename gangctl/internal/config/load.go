package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// The limits of a config file.
const (
	maxBytes = 1 << 20
	// These two keep the parser, which recurses, from running out of stack.
	maxDepth     = 64
	maxOperators = 2000
)

// Load reads a config file. Its error has a line for every problem, each starting "FILE:LINE: ".
func Load(path string) (*Config, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("read config: %w", err)
	}
	defer func() { _ = file.Close() }()
	source, err := io.ReadAll(io.LimitReader(file, maxBytes+1))
	if err != nil {
		return nil, fmt.Errorf("read config: %w", err)
	}
	return Parse(path, source)
}

// Parse reads a config from source, as Load does from a file. Errors name it by path.
func Parse(path string, source []byte) (*Config, error) {
	if len(source) > maxBytes {
		return nil, fmt.Errorf("%s: a config file may have at most 1 MiB", path)
	}
	source = bytes.TrimPrefix(source, []byte("\ufeff"))
	// HCL takes a lone CR for no line end, so one comment would hide the rest of such a file.
	source = bytes.ReplaceAll(bytes.ReplaceAll(source, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	doc := &document{path: path, source: source}
	config := Default()
	if body := doc.parse(); body != nil {
		config.read(doc.section(body, 1))
	}
	if err := doc.err(); err != nil {
		return nil, err
	}
	return config, nil
}

// document collects the problems of one file.
type document struct {
	path     string
	source   []byte
	problems []problem
}

type problem struct {
	line int
	text string
}

// parse returns nil if the file is not HCL.
func (d *document) parse() *hclsyntax.Body {
	for i, line := range bytes.Split(d.source, []byte("\n")) {
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			d.report(i+1, "this is not UTF-8 text; save the file as UTF-8")
			return nil
		}
	}
	if !d.withinLimits() {
		return nil
	}
	file, diagnostics := hclsyntax.ParseConfig(d.source, d.path, hcl.InitialPos)
	if diagnostics.HasErrors() {
		d.reportAll(diagnostics, 1)
		return nil
	}
	body, _ := file.Body.(*hclsyntax.Body)
	return body
}

// withinLimits reports whether the file is safe to parse. If not, it records the first thing that
// would cost the parser too much stack or time.
func (d *document) withinLimits() bool {
	tokens, _ := hclsyntax.LexConfig(d.source, d.path, hcl.InitialPos)
	depth, operators := 0, 0
	for _, token := range tokens {
		switch token.Type {
		case hclsyntax.TokenOBrace, hclsyntax.TokenOBrack, hclsyntax.TokenOParen, hclsyntax.TokenTemplateInterp:
			depth++
		case hclsyntax.TokenCBrace, hclsyntax.TokenCBrack, hclsyntax.TokenCParen, hclsyntax.TokenTemplateSeqEnd:
			depth = max(0, depth-1)
		case hclsyntax.TokenBang, hclsyntax.TokenMinus, hclsyntax.TokenQuestion, hclsyntax.TokenTemplateControl:
			operators++
		default:
		}
		switch line := token.Range.Start.Line; {
		case depth > maxDepth:
			d.report(line, "brackets are nested more than %d deep", maxDepth)
		case operators > maxOperators:
			d.report(line, "the file has more than %d operators: write plain values", maxOperators)
		case token.Type == hclsyntax.TokenNumberLit && hugeExponent.Match(token.Bytes):
			d.report(line, "a number's exponent has more than three digits")
		default:
			continue
		}
		return false
	}
	return true
}

var hugeExponent = regexp.MustCompile(`[eE][-+]?\d{4}`)

func (d *document) report(line int, format string, args ...any) {
	d.problems = append(d.problems, problem{line, fmt.Sprintf(format, args...)})
}

// reportAll uses line for the diagnostics that have none.
func (d *document) reportAll(diagnostics hcl.Diagnostics, line int) {
	for _, diagnostic := range diagnostics {
		at := line
		if diagnostic.Subject != nil {
			at = diagnostic.Subject.Start.Line
		}
		d.report(at, "%s: %s", diagnostic.Summary, diagnostic.Detail)
	}
}

func (d *document) err() error {
	slices.SortFunc(d.problems, func(a, b problem) int {
		return cmp.Or(cmp.Compare(a.line, b.line), cmp.Compare(a.text, b.text))
	})
	var errs []error
	for _, p := range d.problems {
		errs = append(errs, fmt.Errorf("%s:%d: %s", d.path, p.line, p.text))
	}
	return errors.Join(errs...)
}
