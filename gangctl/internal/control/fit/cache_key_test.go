package fit

import (
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// hiddenFields returns the fields within a type that its JSON, and so a cache key, leaves out.
func hiddenFields(of reflect.Type) (hidden []string) {
	switch of.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return hiddenFields(of.Elem())
	case reflect.Struct:
		// Nomad's own types were decoded from JSON, so what that leaves out of them is empty.
		if !strings.HasPrefix(of.PkgPath(), "caravan/") {
			return nil
		}
		for field := range of.Fields() {
			if !field.IsExported() || field.Tag.Get("json") == "-" {
				hidden = append(hidden, of.Name()+"."+field.Name)
			} else {
				hidden = append(hidden, hiddenFields(field.Type)...)
			}
		}
	default:
	}
	return hidden
}

func TestEveryFieldOfARequestIsInItsCacheKey(t *testing.T) {
	assert.Empty(t, hiddenFields(reflect.TypeFor[groupRequest]()), "groups that differ only in these would share a result")
}
