// Package history has the commands about what has run: history, usage and rerun.
package history
