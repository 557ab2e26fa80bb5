package submit

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// file is a local file that is sent along in the jobspec, as a template block.
type file struct{ name, content string }

var fileName = regexp.MustCompile(`^[a-zA-Z0-9_+.-]+$`)

func readFile(path string) (file, error) {
	source, err := os.Open(path)
	if err != nil {
		return file{}, err
	}
	defer source.Close()
	content, err := io.ReadAll(io.LimitReader(source, maxFiles+1))
	if len(content) > maxFiles {
		err = fmt.Errorf("it has more than %d KiB: put it on shared storage", maxFiles>>10)
	}
	f := file{name: filepath.Base(path), content: string(content)}
	if err == nil && !fileName.MatchString(f.name) {
		err = errors.New("rename it, with only ASCII letters, digits and _+.-")
	}
	return f, err
}

func readScript(path string) (*file, error) {
	script, err := readFile(path)
	if err == nil {
		script.content, err = CleanScript(script.content)
	}
	return &script, err
}

// CleanScript undoes what Windows editors add, on which a shell or a #! line would fail. It refuses what is no script.
func CleanScript(content string) (string, error) {
	content = strings.TrimPrefix(content, "\ufeff")
	first, _, _ := strings.Cut(content, "\n")
	first, windows := strings.CutSuffix(first, "\r")
	switch {
	case strings.TrimSpace(content) == "":
		return "", errors.New("it is empty")
	case strings.Contains(first, "\x00"):
		return "", errors.New("it is a program, or text in UTF-16 as Windows can save it: save a script as UTF-8")
	case strings.Contains(first, "\r"):
		return "", errors.New("its lines end in carriage returns alone: save it with line feeds")
	case windows:
		content = strings.ReplaceAll(content, "\r\n", "\n")
	}
	return content, nil
}

// firstDirective returns the number of a script's first #SBATCH line, or 0.
func (f file) firstDirective() int {
	before, _, found := strings.Cut("\n"+f.content, "\n#SBATCH")
	if !found {
		return 0
	}
	return strings.Count(before, "\n") + 1
}

func (f file) interpreter() []string {
	switch {
	case strings.HasPrefix(f.content, "#!"):
		return nil
	case filepath.Ext(f.name) == ".py":
		return []string{"python3"}
	}
	return []string{shell}
}

// template returns the text of a template that renders the file's content exactly.
func (f file) template() string {
	if f.content != "" && isLiteral(f.content) && !strings.Contains(f.content, "{{") && !strings.Contains(f.content, "\x00") {
		return f.content
	}
	return `{{ base64Decode "` + base64.StdEncoding.EncodeToString([]byte(f.content)) + `" }}`
}

func (o *options) attachedFiles() []file {
	if o.script == nil {
		return o.files
	}
	return append([]file{*o.script}, o.files...)
}
