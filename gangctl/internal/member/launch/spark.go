package launch

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"caravan/gangctl/internal/member/step"
)

// Spark runs a Spark master and the command on rank 0, and a Spark worker on each other member.
func (l *Launcher) Spark(ctx context.Context) error {
	if err := l.requireFramework("spark"); err != nil {
		return err
	}
	capacity, err := step.CapacityOf(l.env)
	if err != nil {
		return err
	}
	scratch, err := os.Getwd()
	if err != nil {
		return err
	}
	if task := l.env.Get("NOMAD_TASK_DIR"); task != "" {
		scratch = task
	}
	defaults := step.Env{
		"SPARK_WORKER_CORES=" + strconv.Itoa(capacity.CPUs),
		"SPARK_WORKER_DIR=" + filepath.Join(scratch, "spark-work"),
		"SPARK_LOCAL_DIRS=" + filepath.Join(scratch, "spark-local"),
	}
	l.env = defaults.With(l.env...)
	class := "spark-class"
	if home := l.env.Get("SPARK_HOME"); home != "" {
		class = filepath.Join(home, "bin", class)
	}
	url := l.env.Get("SPARK_MASTER_URL")
	master := untilListening(strings.TrimPrefix(url, "spark://"))
	var daemons []program
	if l.isMaster() {
		daemons = append(daemons, program{argv: []string{class, "org.apache.spark.deploy.master.Master"}})
	}
	// The driver's member lends its memory to executors only where there is no other.
	if !l.isMaster() || len(l.gang.Workers) == 1 {
		daemons = append(daemons, program{argv: []string{class, "org.apache.spark.deploy.worker.Worker", url}, waitUntilReady: master})
	}
	return l.run(ctx, daemons, program{argv: l.args, waitUntilReady: master})
}
