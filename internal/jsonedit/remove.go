package jsonedit

import (
	"slices"
	"strconv"

	"github.com/tailscale/hujson"
)

// Vacancy is an empty object or array as it was before something was put in it.
type Vacancy struct {
	Depth int    `json:"depth"` // how many keys lead to it
	Space string `json:"space"` // what was between its brackets
}

// Vacancy returns the empty object or array on the way to path. The zero value stands for none.
func (f *File) Vacancy(path ...string) Vacancy {
	at := &f.root
	for depth := 0; at != nil; depth++ {
		if space := emptySpace(at); space != nil {
			return Vacancy{depth, string(*space)}
		}
		if depth == len(path) {
			break
		}
		at = member(at, path[depth])
	}
	return Vacancy{}
}

// Remove undoes Set or Append: it deletes the value at path, in which a number picks an array's item.
// What that leaves empty goes too, up to keep, which becomes as it was.
func (f *File) Remove(keep Vacancy, path ...string) { remove(&f.root, keep, path, 0) }

// remove reports whether at should go too.
func remove(at *hujson.Value, keep Vacancy, path []string, depth int) bool {
	if depth == len(path) {
		return true
	}
	switch v := at.Value.(type) {
	case *hujson.Object:
		child := member(at, path[depth])
		if child == nil || !remove(child, keep, path, depth+1) {
			return false
		}
		first, i := v.Members[0].Name.BeforeExtra, 0
		for child != &v.Members[i].Value {
			i++
		}
		comma := v.Members[len(v.Members)-1].Value.AfterExtra != nil
		v.Members = slices.Delete(v.Members, i, i+1)
		if len(v.Members) > 0 {
			v.Members[0].Name.BeforeExtra = first
			end(&v.Members[len(v.Members)-1].Value, &v.AfterExtra, comma)
		}
	case *hujson.Array:
		i, err := strconv.Atoi(path[depth])
		if err != nil || i < 0 || i >= len(v.Elements) || !remove(&v.Elements[i], keep, path, depth+1) {
			return false
		}
		first, comma := v.Elements[0].BeforeExtra, v.Elements[len(v.Elements)-1].AfterExtra != nil
		v.Elements = slices.Delete(v.Elements, i, i+1)
		if len(v.Elements) > 0 {
			v.Elements[0].BeforeExtra = first
			end(&v.Elements[len(v.Elements)-1], &v.AfterExtra, comma)
		}
	}
	space := emptySpace(at)
	if space != nil && depth == keep.Depth {
		*space = hujson.Extra(keep.Space)
	} else if space != nil {
		*space = nil
	}
	return space != nil && depth > keep.Depth
}

// end makes an item the last. A trailing comma is packed exactly if that has space of its own after it.
func end(last *hujson.Value, closing *hujson.Extra, comma bool) {
	if comma {
		last.AfterExtra = append(hujson.Extra{}, last.AfterExtra...)
	} else {
		last.AfterExtra, *closing = nil, slices.Concat(last.AfterExtra, *closing)
	}
}

// emptySpace returns what is between the brackets of an empty object or array, and nil for all else.
func emptySpace(at *hujson.Value) *hujson.Extra {
	if object, ok := at.Value.(*hujson.Object); ok && len(object.Members) == 0 {
		return &object.AfterExtra
	}
	if array, ok := at.Value.(*hujson.Array); ok && len(array.Elements) == 0 {
		return &array.AfterExtra
	}
	return nil
}
