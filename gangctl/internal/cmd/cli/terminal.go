package cli

import (
	"os"

	"golang.org/x/term"
)

// IsTerminal reports whether one of a command's Streams is a terminal.
func IsTerminal(stream any) bool {
	file, isFile := stream.(*os.File)
	return isFile && term.IsTerminal(int(file.Fd()))
}
