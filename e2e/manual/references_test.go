package manual_test

import (
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

func TestLinksResolve(t *testing.T) {
	for _, p := range append(manual(t), readPage(t, "CHANGELOG.md")) {
		for _, link := range p.links {
			if err := resolve(t, p, link); err != nil {
				t.Errorf("%s: the link %s: %v", p.path, link, err)
			}
		}
	}
	readme := readPage(t, "README.md")
	for _, bad := range []string{"docs/absent.md", "#absent", "docs/install.md#absent", "LICENSE#top", "/LICENSE", "../"} {
		assert.Error(t, resolve(t, readme, bad), bad)
	}
}

// resolve follows a link within the checkout. It accepts any link with a scheme, unseen.
func resolve(t *testing.T, from page, link string) error {
	target, err := url.Parse(link)
	if err != nil || target.Scheme != "" {
		return err
	}
	path := from.path
	if target.Path != "" {
		path = filepath.Join(filepath.Dir(from.path), target.Path)
	}
	if filepath.IsAbs(target.Path) || !filepath.IsLocal(path) {
		return fmt.Errorf("%s is outside the checkout", target.Path)
	}
	if _, err := os.Stat(harness.Path(path)); err != nil || target.Fragment == "" {
		return err
	}
	if filepath.Ext(path) != ".md" || !slices.Contains(readPage(t, path).anchors, target.Fragment) {
		return fmt.Errorf("%s has no such heading", path)
	}
	return nil
}

func TestReadmeLinksEveryPage(t *testing.T) {
	pages := manual(t)
	for _, p := range pages[1:] {
		assert.True(t, slices.Contains(pages[0].links, p.path), "the README has no link to %s", p.path)
	}
}

func TestNamedExamplesExist(t *testing.T) {
	example := regexp.MustCompile(`\bexamples/[\w./-]*`)
	for _, p := range manual(t) {
		for _, path := range example.FindAllString(strings.Join(p.commands(), "\n"), -1) {
			_, err := os.Stat(harness.Path(path))
			assert.NoError(t, err, p.path)
		}
	}
}

func TestMakeTargetsExist(t *testing.T) {
	help, err := exec.Command("make", "--no-print-directory", "-C", harness.Path(), "help").Output()
	require.NoError(t, err)
	listed := map[string]bool{}
	for line := range strings.Lines(string(help)) {
		target, _, _ := strings.Cut(strings.TrimSpace(line), " ")
		listed[target] = true
	}
	for _, p := range manual(t) {
		for _, command := range p.commands() {
			for _, target := range makeTargets(command) {
				assert.True(t, listed[target], "%s: `make help` doesn't list %s", p.path, target)
			}
		}
	}
	assert.Equal(t, []string{"build", "dist", "install"}, makeTargets(`make -s build dist A='-run B' && sudo make install # make it so`))
}

// commands returns the inline code, and the lines of shell blocks.
func (p page) commands() []string {
	commands := slices.Clone(p.spans)
	for _, b := range p.blocks {
		if slices.Contains([]string{"sh", "bash", "shell", "console"}, b.language) {
			commands = append(commands, strings.Split(b.text, "\n")...)
		}
	}
	return commands
}

func makeTargets(command string) []string {
	command = regexp.MustCompile(`'[^']*'|"[^"]*"|#.*`).ReplaceAllString(command, "")
	var targets []string
	for _, call := range regexp.MustCompile(`(?:^|[\s;&|(])make ([^;&|<>)]*)`).FindAllStringSubmatch(command, -1) {
		for word := range strings.FieldsSeq(call[1]) {
			if !strings.HasPrefix(word, "-") && !strings.ContainsAny(word, `=\`) {
				targets = append(targets, word)
			}
		}
	}
	return targets
}
