package launch

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// AllocDirs returns the folders in which the agent that started the plugin may keep its allocations.
// Nomad tells a plugin that only with a task, so they come from the agent's command line and config.
// There are several if the setting is given more than once, and none if it can't be found.
func AllocDirs() []string { return allocDirs(agentCommand()) }

var commentLine = regexp.MustCompile(`(?m)^\s*(#|//).*`)

func allocDirs(args []string, workDir string) []string {
	config := commentLine.ReplaceAllString(readConfig(flagPaths(args, "config", workDir)), "")
	setting := func(flag, key string) []string {
		paths := flagPaths(args, flag, workDir)
		// This matches both HCL and JSON.
		assignment := regexp.MustCompile(`\b` + key + `"?\s*[=:]\s*"([^"]+)"`)
		for _, match := range assignment.FindAllStringSubmatch(config, -1) {
			paths = append(paths, match[1])
		}
		return paths
	}
	dirs := setting("alloc-dir", "alloc_dir")
	if len(dirs) == 0 {
		for _, dataDir := range setting("data-dir", "data_dir") {
			dirs = append(dirs, filepath.Join(dataDir, "alloc"))
		}
	}
	// The agent has made the right one by now.
	return slices.DeleteFunc(dirs, func(dir string) bool {
		_, err := os.Stat(dir)
		return err != nil
	})
}

// readConfig returns the text of some config files, and of those in some folders.
func readConfig(paths []string) string {
	var text strings.Builder
	for _, path := range paths {
		files := []string{path}
		entries, _ := os.ReadDir(path) // A file has none.
		for _, entry := range entries {
			if extension := filepath.Ext(entry.Name()); extension == ".hcl" || extension == ".json" {
				files = append(files, filepath.Join(path, entry.Name()))
			}
		}
		for _, file := range files {
			// A pipe, as in -config <(...), would block.
			if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() {
				data, _ := os.ReadFile(file)
				text.WriteString(string(data) + "\n")
			}
		}
	}
	return text.String()
}
