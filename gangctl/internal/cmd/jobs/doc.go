// Package jobs has the commands that act on jobs: run, plan, status, logs, wait, cancel, exec, update,
// pause, resume and requeue. It also has the parts of them that gangctl submit shares.
package jobs
