package nomad

import (
	"context"

	"golang.org/x/sync/errgroup"
)

// Each calls do for every item, MaxParallelCalls at a time, and returns the results in order. It stops
// at the first error.
func Each[In, Out any](ctx context.Context, items []In, do func(context.Context, In) (Out, error)) ([]Out, error) {
	results := make([]Out, len(items))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(MaxParallelCalls)
	for i, item := range items {
		group.Go(func() (err error) {
			results[i], err = do(ctx, item)
			return err
		})
	}
	return results, group.Wait()
}

// ForEach is Each for calls that return only an error.
func ForEach[T any](ctx context.Context, items []T, do func(context.Context, T) error) error {
	_, err := Each(ctx, items, func(ctx context.Context, item T) (struct{}, error) { return struct{}{}, do(ctx, item) })
	return err
}
