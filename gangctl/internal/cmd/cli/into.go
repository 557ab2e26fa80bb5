package cli

// Into returns the setter of a flag whose value is parsed and stored in target.
func Into[T any](target *T, parse func(string) (T, error)) func(string) error {
	return func(text string) (err error) {
		*target, err = parse(text)
		return err
	}
}
