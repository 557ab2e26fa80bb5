package sim

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"

	"caravan/gangctl/internal/sim/replay"
)

func TestReplayWithReservations(t *testing.T) {
	const week, month = "604800", "2600000"
	run := func(status int, pod, reservations string, flags ...string) string {
		pods := file(t, "name,num_gpu,gpu_milli,creation_time,deletion_time,walltime,user\njob,1,1000,0,"+pod+"\n")
		booked := file(t, "name,start,duration,gpus,users,at_start,drain,weekly\n"+reservations+"\n")
		return sim(t, status, append([]string{"replay", "-pods", pods, "-reservations", booked, "-servers", "1", "-gpus-per-server", "1", "-policy", "fgd", "-json"}, flags...)...)
	}
	// Each is the wait, and then the requeues, the stopped jobs, and the jobs that never start or end.
	for _, c := range []struct {
		pod, reservations string
		want              [4]float64
	}{
		{"100,100,bob", "r,100,50,1,,,,", [4]float64{0, 0, 0, 0}},
		{"100,101,bob", "r,100,50,1,,,,", [4]float64{150, 0, 0, 0}},
		{"100,,bob", "r,100,50,1,alice,,,", [4]float64{150, 0, 0, 0}},
		{"200,,alice", "r,100,50,1,alice,stop,,", [4]float64{0, 0, 0, 0}},
		{"200,,zed", `r,100,50,1,"ci, zed",stop,,`, [4]float64{0, 0, 0, 0}},
		{"200,,bob", "r,100,50,1,,leave,10,", [4]float64{0, 0, 0, 0}},
		{"200,,bob", "r,100,50,1,,requeue,10,", [4]float64{50, 1, 0, 0}},
		{"200,,bob", "r,100,50,1,,stop,10,", [4]float64{0, 0, 1, 0}},
		{month + ",,bob", "r,100,50,1,,requeue,10,true", [4]float64{250, 5, 0, 0}},
		{"100," + week + ",bob", "r,100,50,1,,,,true", [4]float64{0, 0, 0, 1}},
	} {
		r := decode[replay.Result](t, run(0, c.pod, c.reservations))
		assert.Equal(t, c.want, [4]float64{r.MeanWait, float64(r.Vacated), float64(r.Expelled), float64(r.NeverStarted + r.Unfinished)}, "%+v", c)
	}
	completions := filepath.Join(t.TempDir(), "completions.csv")
	assert.Equal(t, 1, decode[replay.Result](t, run(0, month+",,bob", "r,100,50,1,,requeue,10,true", "-lose-work", "-completions", completions)).Unfinished)
	assert.Equal(t, "name,arrival,start,end\njob,0,0,\n", contents(t, completions))
	assert.Contains(t, run(1, "1,,", "a,0,50,1,,,,\nb,49,50,1,,,,"), `reservation "b": it asks for 1 GPU, and only 0 of the 1 in service are unreserved`)
	assert.Contains(t, run(1, "1,,", "a,0,50,1,,kill,,"), "line 2")
}
