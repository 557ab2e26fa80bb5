package nomad

import (
	"unique"

	"github.com/hashicorp/nomad/api"
)

// attribute is a device's attribute in a form that can be interned. A cluster's GPUs have few
// different ones, and a map for each GPU would be a quarter of a large controller's heap.
type attribute struct {
	name, unit string
	// value is a string, a bool, an int64 or a float64.
	value any
}

// SetAttributes stores a device group's attributes. It must be called before the GPU is shared.
func (g *GPU) SetAttributes(attributes map[string]*api.Attribute) {
	g.attributes = make([]unique.Handle[attribute], 0, len(attributes))
	for name, a := range attributes {
		var value any
		switch {
		case a == nil:
			continue
		case a.StringVal != nil:
			value = *a.StringVal
		case a.BoolVal != nil:
			value = *a.BoolVal
		case a.IntVal != nil:
			value = *a.IntVal
		case a.FloatVal != nil:
			value = *a.FloatVal
		}
		g.attributes = append(g.attributes, unique.Make(attribute{name, a.Unit, value}))
	}
}

// Attribute returns a string, a bool, an int64 or a float64 with its unit, or nil.
func (g *GPU) Attribute(name string) (value any, unit string) {
	for _, handle := range g.attributes {
		if a := handle.Value(); a.name == name {
			return a.value, a.unit
		}
	}
	return nil, ""
}

func attributeAs[T any](g *GPU, name string) T {
	value, _ := g.Attribute(name)
	typed, _ := value.(T)
	return typed
}

// TextAttribute returns a string attribute, or "".
func (g *GPU) TextAttribute(name string) string { return attributeAs[string](g, name) }

func (g *GPU) intAttribute(name string) int { return int(attributeAs[int64](g, name)) }
