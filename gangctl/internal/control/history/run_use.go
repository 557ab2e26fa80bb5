package history

import (
	"context"
	"time"

	"caravan/gangctl/internal/report"
	"caravan/internal/names"
)

// UseSample is how much of its GPUs a run has used, with its derived jobs. The amounts are in milli: Sampled is the part
// of Booked whose use is known, and Used the part of that which was used.
type UseSample struct {
	// Began is the start of the attempt, or of the first derived job.
	Began                 time.Time
	Booked, Sampled, Used float64
}

// usePeriod is the time whose samples share a row. So a short run has a fine curve, and a long one still has few rows.
// Each length begins at a multiple of itself, so that periods never overlap.
func usePeriod(age time.Duration) time.Duration {
	switch {
	case age < 5*time.Minute:
		return 10 * time.Second
	case age < time.Hour:
		return time.Minute
	}
	return 10 * time.Minute
}

// AddUse stores samples by the IDs of their runs. They cover some length of time up to a moment. Unlike a Batch they
// count twice if they are sent twice, and nobody sends them again: no bill depends on them.
func (s *Store) AddUse(ctx context.Context, samples map[string]UseSample, at time.Time, length time.Duration) error {
	rows, seconds := rowsByKey{}, length.Seconds()
	for run, sample := range samples {
		age := at.Sub(sample.Began)
		rows.set(key(run), micros(sample.Began.Add(age.Truncate(usePeriod(age)))), seconds, sample.Booked*seconds, sample.Sampled*seconds, sample.Used*seconds)
	}
	return s.transact(ctx, writing, func(t *tx) error {
		return t.insert(ctx, "run_use (run, started, seconds, booked, sampled, used)", rows.sorted(),
			`ON CONFLICT (run, started) DO UPDATE SET seconds = run_use.seconds + excluded.seconds, booked = run_use.booked + excluded.booked,
			sampled = run_use.sampled + excluded.sampled, used = run_use.used + excluded.used`)
	})
}

// RunUse returns the newest report.MostUsePoints of a run's use, oldest first.
func (s *Store) RunUse(ctx context.Context, query report.RunQuery) ([]report.UsePoint, error) {
	points := []report.UsePoint{}
	err := s.read(ctx, func(t *tx) error {
		run, err := t.find(ctx, query)
		if err != nil {
			return err
		}
		var started int64
		var seconds, booked, sampled, used float64
		q := t.statement()
		return t.each(ctx, q, `SELECT * FROM (SELECT started, seconds, booked, sampled, used FROM run_use WHERE seconds > 0 AND run = `+q.arg(key(run.ID))+
			` ORDER BY started DESC LIMIT `+q.arg(report.MostUsePoints)+`) AS newest ORDER BY started`, []any{&started, &seconds, &booked, &sampled, &used}, func() error {
			gpuSeconds := seconds * names.WholeGPU
			points = append(points, report.UsePoint{
				Time: time.UnixMicro(started).UTC(), Seconds: seconds, Booked: booked / gpuSeconds, Sampled: sampled / gpuSeconds, Used: used / gpuSeconds,
			})
			return nil
		})
	})
	return points, err
}
