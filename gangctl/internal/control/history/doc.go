// Package history keeps every run and attempt of every job in a database, and answers questions about them.
// It is a copy: scheduling never reads it, and never waits for it.
package history
