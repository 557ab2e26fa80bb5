package fit

import (
	"math"
	"strconv"
	"strings"
	"unicode"
)

// typedValue is one side of a rule on a device. Unlike a node's attributes, those of a device have
// types and units, and only values of the same kind can be compared.
type typedValue struct {
	// kind is one of the three constants below, or the base unit of a number that has a unit.
	kind   string
	text   string
	number float64
}

const (
	kindText   = "text"
	kindBool   = "bool"
	kindNumber = "number"
)

func textValue(text string) typedValue { return typedValue{kind: kindText, text: text} }

func boolValue(b bool) typedValue { return typedValue{kind: kindBool, text: strconv.FormatBool(b)} }

// attributeValue converts the results of nomad.GPU.Attribute.
func attributeValue(attribute any, unit string) (value typedValue, found bool) {
	switch a := attribute.(type) {
	case string:
		return textValue(a), true
	case bool:
		return boolValue(a), true
	case int64:
		return inBaseUnit(float64(a), unit)
	case float64:
		return inBaseUnit(a, unit)
	}
	return typedValue{}, false
}

// literalValue reads a literal of a jobspec as a number with an optional unit, else as a bool, and else as text.
func literalValue(literal string) typedValue {
	digits := strings.TrimRightFunc(literal, func(r rune) bool { return unicode.IsLetter(r) || r == '/' })
	if number, err := strconv.ParseFloat(strings.TrimSpace(digits), 64); err == nil {
		if value, knownUnit := inBaseUnit(number, literal[len(digits):]); knownUnit {
			return value
		}
	}
	if b, err := strconv.ParseBool(literal); err == nil {
		return boolValue(b)
	}
	return textValue(literal)
}

func inBaseUnit(number float64, unit string) (value typedValue, knownUnit bool) {
	value, knownUnit = units[unit]
	value.number *= number
	return value, knownUnit
}

// units has each unit that Nomad knows, as an amount of its base unit. Their case matters.
var units = func() map[string]typedValue {
	all := map[string]typedValue{
		"": {kind: kindNumber, number: 1}, "MHz": {kind: "Hz", number: 1e6}, "GHz": {kind: "Hz", number: 1e9},
		"mW": {kind: "mW", number: 1}, "W": {kind: "mW", number: 1e3}, "kW": {kind: "mW", number: 1e6},
		"MW": {kind: "mW", number: 1e9}, "GW": {kind: "mW", number: 1e12},
	}
	for _, base := range []string{"B", "B/s"} {
		all["k"+base] = typedValue{kind: base, number: 1000}
		for i, prefix := range []string{"K", "M", "G", "T", "P", "E"} {
			all[prefix+base] = typedValue{kind: base, number: math.Pow(1000, float64(i+1))}
			all[prefix+"i"+base] = typedValue{kind: base, number: math.Pow(1024, float64(i+1))}
		}
	}
	return all
}()
