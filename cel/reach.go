package cel

import "slices"

// MayName reports whether the policy's text leaves it possible that it generates an object of that name.
func (p *Policy) MayName(name string) bool {
	return slices.ContainsFunc(p.outputs, func(o Output) bool { return o.Name == "" || o.Name == name })
}

// StaysInNamespace reports whether the policy's text shows that it generates only in its trigger's namespace.
func (p *Policy) StaysInNamespace() bool { return p.Namespace != "" }
