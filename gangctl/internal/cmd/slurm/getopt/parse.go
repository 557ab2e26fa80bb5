// Package getopt gives Slurm's commands their habits: options as getopt_long reads them, and errors and warnings
// after the command's name.
package getopt

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// Option declares one option. Any unique beginning of its name, or of an alias, stands for it.
type Option struct {
	Name    string
	Aliases []string
	// Short is one letter, or "".
	Short string
	// Value names the option's value in the help, and is "" for a switch. An Optional value must follow an equals
	// sign, or be digits right after the letter.
	Value    string
	Optional bool
	Help     string
	// Ignored says why the option changes nothing here, and Refused why it can't be honoured. Either ends a sentence
	// that names the option.
	Ignored, Refused string
	// Anyway is a value of an ignored option that asks for what happens anyway, and so gives no warning.
	Anyway string
}

// Given is one use of an option.
type Given struct {
	*Option
	// Text is "" for a switch, and for an optional value that was left out.
	Text string
}

// noValue is what pflag reports for an option without a value. No argument can hold it.
const noValue = "\x00"

// Parse returns the options of args in their order, and the other words. With optionsFirst the first other word ends
// the options. It applies neither Ignored nor Refused: see Run.Vet.
func Parse(options []Option, args []string, optionsFirst bool) (given []Given, words []string, err error) {
	flags, byName := newFlagSet(options)
	flags.SetInterspersed(!optionsFirst)
	err = flags.ParseAll(args, func(flag *pflag.Flag, text string) error {
		option := byName[flag.Name]
		switch last := len(given) - 1; {
		case option == nil && last >= 0 && given[last].Optional:
			given[last].Text += flag.Shorthand
		case option == nil:
			return fmt.Errorf("invalid option -- '%s'", flag.Shorthand)
		case text == noValue:
			given = append(given, Given{Option: option})
		case option.Value == "":
			return fmt.Errorf("option '--%s' doesn't allow an argument", option.Name)
		default:
			given = append(given, Given{Option: option, Text: text})
		}
		return nil
	})
	return given, flags.Args(), describe(err, byName)
}

func newFlagSet(options []Option) (*pflag.FlagSet, map[string]*Option) {
	flags, byName := pflag.NewFlagSet("", pflag.ContinueOnError), map[string]*Option{}
	flags.SetOutput(io.Discard)
	define := func(name, short string, needsValue bool) {
		if flags.StringP(name, short, "", ""); !needsValue {
			flags.Lookup(name).NoOptDefVal = noValue
		}
	}
	for i := range options {
		option := &options[i]
		define(option.Name, option.Short, option.Value != "" && !option.Optional)
		for _, name := range append([]string{option.Name}, option.Aliases...) {
			byName[name] = option
		}
	}
	// Pflag reads -K1 as two options, so each digit is one, and Parse joins them again.
	for _, digit := range "0123456789" {
		if flags.ShorthandLookup(string(digit)) == nil {
			define(noValue+string(digit), string(digit), false)
		}
	}
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, typed string) pflag.NormalizedName {
		if names := namesFor(typed, byName); len(names) == 1 {
			return pflag.NormalizedName(names[0])
		}
		return pflag.NormalizedName(typed)
	})
	return flags, byName
}

// namesFor returns the names of the options that a typed one could mean.
func namesFor(typed string, byName map[string]*Option) (names []string) {
	if option := byName[typed]; option != nil {
		return []string{option.Name}
	}
	for name, option := range byName {
		if strings.HasPrefix(name, typed) {
			names = append(names, option.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// describe words pflag's errors as getopt_long does, since people search for those words.
func describe(err error, byName map[string]*Option) error {
	var unknown *pflag.NotExistError
	var missing *pflag.ValueRequiredError
	switch {
	case errors.As(err, &unknown) && unknown.GetSpecifiedShortnames() != "":
		return fmt.Errorf("invalid option -- '%s'", unknown.GetSpecifiedName())
	case errors.As(err, &unknown):
		if names := namesFor(unknown.GetSpecifiedName(), byName); len(names) > 1 {
			return fmt.Errorf("option '--%s' is ambiguous; possibilities: '--%s'", unknown.GetSpecifiedName(), strings.Join(names, "' '--"))
		}
		return fmt.Errorf("unrecognized option '--%s'", unknown.GetSpecifiedName())
	case errors.As(err, &missing) && missing.GetSpecifiedShortnames() != "":
		return fmt.Errorf("option requires an argument -- '%s'", missing.GetSpecifiedName())
	case errors.As(err, &missing):
		return fmt.Errorf("option '--%s' requires an argument", missing.GetFlag().Name)
	case errors.Is(err, pflag.ErrHelp):
		return errors.New("invalid option -- 'h'")
	}
	return err
}
