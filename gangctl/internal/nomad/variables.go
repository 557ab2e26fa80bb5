package nomad

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	"github.com/hashicorp/nomad/api"
)

// Variable is a Nomad variable of which we use one item.
type Variable struct {
	Namespace, Path, Item string
}

// ReadVariable returns the item and the index to check a write against. That is 0 if there is no
// such variable.
func (c *Client) ReadVariable(ctx context.Context, v Variable) (value string, index uint64, err error) {
	var out api.Variable
	_, err = c.get(ctx, v.Namespace, "/v1/var/"+v.Path, &out)
	if err != nil && !notFound(err) {
		return "", 0, fmt.Errorf("read variable %s: %w", v.Path, err)
	}
	return out.Items[v.Item], out.ModifyIndex, nil
}

// WriteVariable sets the item and returns the new index. It fails with ErrConflict unless the variable
// is still at index.
func (c *Client) WriteVariable(ctx context.Context, v Variable, value string, index uint64) (uint64, error) {
	err := c.write(ctx, v.Namespace, func(options *api.WriteOptions) error {
		in := &api.Variable{Namespace: v.Namespace, Path: v.Path, ModifyIndex: index, Items: api.VariableItems{v.Item: value}}
		out, _, err := c.api.Variables().CheckedUpdate(in, options)
		if err == nil {
			index = out.ModifyIndex
		}
		return asConflict(err)
	})
	if err != nil {
		return 0, fmt.Errorf("write variable %s: %w", v.Path, err)
	}
	return index, nil
}

// DeleteVariable removes a variable. It fails with ErrConflict unless that is still at index.
func (c *Client) DeleteVariable(ctx context.Context, v Variable, index uint64) error {
	err := c.write(ctx, v.Namespace, func(options *api.WriteOptions) error {
		_, err := c.api.Variables().CheckedDelete(v.Path, index, options)
		return asConflict(err)
	})
	if err != nil {
		return fmt.Errorf("delete variable %s: %w", v.Path, err)
	}
	return nil
}

// asConflict turns a failed index check into ErrConflict. That also keeps the other variable's content, which
// the API's error carries, out of logs.
func asConflict(err error) error {
	if errors.As(err, &api.ErrCASConflict{}) {
		return ErrConflict
	}
	return err
}

// Variables lists the variables of a namespace, or of all, whose paths start with a prefix.
func (c *Client) Variables(ctx context.Context, namespace, prefix string) ([]api.VariableMetadata, error) {
	var listed []api.VariableMetadata
	if _, err := c.get(ctx, namespace, "/v1/vars?prefix="+url.QueryEscape(prefix), &listed); err != nil {
		return nil, fmt.Errorf("list variables %s*: %w", prefix, err)
	}
	return listed, nil
}

// VariablePaths is Variables for a caller who wants only the paths.
func (c *Client) VariablePaths(ctx context.Context, namespace, prefix string) ([]string, error) {
	listed, err := c.Variables(ctx, namespace, prefix)
	paths := make([]string, len(listed))
	for i, v := range listed {
		paths[i] = v.Path
	}
	return paths, err
}
