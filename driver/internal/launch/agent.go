package launch

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// AgentPaths returns the data folder and the config of the agent that started the plugin. Nomad
// tells a plugin neither, so they come from its open database and its command line.
func AgentPaths() []string {
	args, workDir := agentCommand()
	paths := flagPaths(args, "config", workDir)
	files, _ := filepath.Glob(agentProc() + "/fd/*")
	for _, file := range files {
		path, _ := os.Readlink(file)
		if dataDir, found := strings.CutSuffix(path, "/client/state.db"); found && dataDir != "" {
			paths = append(paths, dataDir)
		} else if filepath.Base(path) == "state.db" {
			paths = append(paths, filepath.Dir(path))
		}
	}
	return paths
}

func agentProc() string { return "/proc/" + strconv.Itoa(os.Getppid()) }

// agentCommand returns the agent's command line and its working folder.
func agentCommand() (args []string, workDir string) {
	line, _ := os.ReadFile(agentProc() + "/cmdline")
	workDir, _ = os.Readlink(agentProc() + "/cwd")
	return strings.Split(string(line), "\x00"), workDir
}

// flagPaths returns each value of a flag in a command line, as an absolute path.
func flagPaths(args []string, flag, workDir string) []string {
	var paths []string
	for i, arg := range args {
		name, path, joined := strings.Cut(arg, "=")
		if name != "-"+flag && name != "--"+flag {
			continue
		}
		if !joined && i+1 < len(args) {
			path = args[i+1]
		}
		if !filepath.IsAbs(path) {
			path = filepath.Join(workDir, path)
		}
		paths = append(paths, path)
	}
	return paths
}
