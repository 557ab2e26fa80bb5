package terraform_test

import (
	"fmt"
	"strings"
)

// job describes a jobspec whose members each have a small share of a GPU, and sleep.
type job struct {
	id, kind        string
	count, memoryMB int
	// release is in the meta of its task, so that another value restarts the members.
	release string
	// after names a job whose end it waits for. meta has further lines of its meta block.
	after, meta string
	// finishes makes the members exit at once.
	finishes bool
	// typedHold adds the hold, for a job that goes to Nomad itself.
	typedHold bool
}

func newJob(id, kind string) job {
	return job{id: id, kind: kind, count: 2, memoryMB: 32, release: "1"}
}

func (j job) hcl() string {
	var hold, update string
	meta, seconds := []string{j.meta}, 3600
	if j.typedHold {
		hold = "constraint {\n attribute = \"${meta.gang_admitted}\"\n operator = \"is_set\"\n}"
	}
	if j.kind == "service" {
		update = `update { min_healthy_time = "1s" }`
	}
	if j.after != "" {
		meta = append(meta, fmt.Sprintf("gang_after_any = %q", j.after))
	}
	if j.finishes {
		seconds = 0
	}
	return fmt.Sprintf(`job %q {
  type = %q
  constraint {
    attribute = "${attr.kernel.name}"
    value     = "linux"
  }
  %s
  meta {
    %s
  }
  group "worker" {
    count = %d
    meta { team = "research" }
    %s
    task "main" {
      driver = "caravan"
      meta { release = %q }
      config {
        command = "/bin/sleep"
        args    = ["%d"]
      }
      resources {
        cpu    = 20
        memory = %d
        device "nvidia/milligpu" { count = 50 }
      }
    }
  }
}`, j.id, j.kind, hold, strings.Join(meta, "\n"), j.count, update, j.release, seconds, j.memoryMB)
}
