package slurm

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"caravan/gangctl/internal/cmd/cli"
)

func linkCommand() cli.Command {
	return cli.Command{
		Name: "link", Args: "DIR",
		Summary: "Make links named sbatch, srun and so on in a folder.",
		Help:    "It makes the folder if need be, and replaces nothing but links to a gangctl. Then put the folder on your PATH.",
		Setup: func(*flag.FlagSet) cli.Action {
			return func(_ context.Context, std cli.Streams, args []string) error {
				if len(args) != 1 {
					return errors.New("name one folder, as in: gangctl slurm link ~/.local/slurm/bin")
				}
				dir, err := filepath.Abs(args[0])
				if err == nil {
					err = makeLinks(dir)
				}
				if err == nil {
					describeLinks(std, dir)
				}
				return err
			}
		},
	}
}

// makeLinks makes all links or, if another file is in the way, none.
func makeLinks(dir string) error {
	self, err := os.Executable()
	if err != nil {
		return fmt.Errorf("find this program: %w", err)
	}
	for _, program := range programs() {
		path := filepath.Join(dir, program.Name)
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) && !isOurLink(path, self) {
			return fmt.Errorf("%s exists and is no link to gangctl, so nothing was changed: choose another folder", path)
		}
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for _, program := range programs() {
		path := filepath.Join(dir, program.Name)
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := os.Symlink(self, path); err != nil {
			return err
		}
	}
	return nil
}

func isOurLink(path, self string) bool {
	target, err := os.Readlink(path)
	return err == nil && (target == self || filepath.Base(target) == "gangctl")
}

func describeLinks(std cli.Streams, dir string) {
	fmt.Fprintf(std.Out, "Made %d links in %s.\n", len(programs()), dir)
	self, _ := os.Executable() // makeLinks has found it.
	found, err := exec.LookPath("sbatch")
	switch onPath := slices.Contains(filepath.SplitList(os.Getenv("PATH")), dir); {
	case err == nil && !isOurLink(found, self):
		fmt.Fprintf(std.Out, "Your PATH finds another sbatch, %s. Put the folder before that one to use these.\n", found)
	case !onPath:
		fmt.Fprintln(std.Out, "Put that folder on your PATH to use them.")
	}
}
