//go:build browser

package webui_test

import "fmt"

// job describes a jobspec without the hold. Its group is "shard", and its task "main" greets and then sleeps.
type job struct {
	id, kind string
	// meta is the content of the job's meta block.
	meta string
	// milli is each member's share of a GPU. A job without that, and without meta, is left to Nomad.
	count, milli int
}

func (j job) hcl() string {
	device := ""
	if j.milli > 0 {
		device = fmt.Sprintf(`device "nvidia/milligpu" { count = %d }`, j.milli)
	}
	return fmt.Sprintf(`job %q {
  type = %q
  meta {
    %s
  }
  group "shard" {
    count = %d
    task "main" {
      driver = "caravan"
      config {
        command = "/bin/sh"
        args    = ["-c", "echo hello from rank $GANG_RANK of $GANG_SIZE; exec sleep 3600"]
      }
      resources {
        %s
      }
    }
  }
}`, j.id, j.kind, j.meta, j.count, device)
}
