package dashboard

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

const (
	defaultPerPage = 50
	maxPerPage     = 1000
	maxPage        = 1_000_000
	maxQueryBytes  = 2048
)

// param is a query parameter that a view takes.
type param struct {
	Name string
	// Label, if set, gives it a drop-down in the filter bar.
	Label   string
	options []string
	// open means that options are only suggestions.
	open bool
	// limit, if set, makes it a number from 1 to this.
	limit int
}

var (
	policyParam = param{Name: "policy", Label: "Policy", open: true}
	pageParams  = []param{{Name: "page", limit: maxPage}, {Name: "perPage", limit: maxPerPage}}
)

// listParams are those of every list, and the given ones.
func listParams(own ...param) []param {
	return slices.Concat([]param{{Name: "q", open: true}, policyParam}, own, pageParams)
}

func (p param) validate(value string) error {
	switch n, err := strconv.Atoi(value); {
	case p.limit > 0 && (err != nil || n < 1 || n > p.limit):
		return refuse(http.StatusBadRequest, "%s must be a number from 1 to %d, not %q.", p.Name, p.limit, value)
	case p.limit == 0 && !p.open && !slices.Contains(p.options, value):
		return refuse(http.StatusBadRequest, "%s must be one of %s, not %q.", p.Name, strings.Join(p.options, ", "), value)
	}
	return nil
}

// query is a request's parameters, all valid and none empty.
type query struct {
	Path   string
	params []param
	values url.Values
	search search
	// policies is set once the request has been loaded.
	policies func() policyNames
}

// parseQuery refuses unknown parameters if strict: a script with a misspelt
// filter must not get everything, but a link may pick up strays.
func parseQuery(u *url.URL, params []param, strict bool) (query, error) {
	if len(u.RawQuery) > maxQueryBytes {
		return query{}, refuse(http.StatusBadRequest, "The query is longer than %d bytes.", maxQueryBytes)
	}
	given, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return query{}, refuse(http.StatusBadRequest, "The query is malformed: %v.", err)
	}
	q := query{Path: u.Path, params: params, values: url.Values{}}
	var names []string
	for _, p := range params {
		names = append(names, p.Name)
		if len(given[p.Name]) > 1 {
			return query{}, refuse(http.StatusBadRequest, "%s is given more than once.", p.Name)
		}
		if value := given.Get(p.Name); value != "" {
			if err := p.validate(value); err != nil {
				return query{}, err
			}
			q.values.Set(p.Name, value)
		}
		given.Del(p.Name)
	}
	if strict && len(given) > 0 {
		unknown := slices.Min(slices.Collect(maps.Keys(given)))
		return query{}, refuse(http.StatusBadRequest, "There is no parameter %q; this route takes %s.", unknown, strings.Join(names, ", "))
	}
	q.search = parseSearch(q.Get("q"))
	return q, nil
}

// Get returns a parameter, or "".
func (q query) Get(name string) string { return q.values.Get(name) }

func (q query) number(name string, fallback int) int {
	n, _ := strconv.Atoi(q.Get(name))
	return cmp.Or(n, fallback)
}

// allows reports whether the named filter is unset, or is one of the values.
func (q query) allows(name string, values ...string) bool {
	want := q.Get(name)
	return want == "" || slices.Contains(values, want)
}

// Filtered reports whether any filter or search is set.
func (q query) Filtered() bool {
	return slices.ContainsFunc(q.params, func(p param) bool { return p.limit == 0 && q.values.Has(p.Name) })
}

// Page returns the address of another page of the same list.
func (q query) Page(n int) string {
	values := maps.Clone(q.values)
	values.Set("page", strconv.Itoa(n))
	return link(q.Path, values)
}

// API returns the address of the same data as JSON.
func (q query) API() string {
	if q.Path == "/" {
		return link(apiPrefix+"/overview", q.values)
	}
	return link(apiPrefix+q.Path, q.values)
}

func link(path string, values url.Values) string {
	return (&url.URL{Path: path, RawQuery: values.Encode()}).String()
}

// dropDown is one filter of the filter bar.
type dropDown struct {
	param
	Options []string
	Value   string
}

// DropDowns returns the filter bar.
func (q query) DropDowns() []dropDown {
	var bar []dropDown
	for _, p := range q.params {
		if p.Label == "" {
			continue
		}
		d := dropDown{p, slices.Clone(p.options), q.Get(p.Name)}
		if p.Name == policyParam.Name {
			d.Options = q.policies().options()
		}
		if d.Value != "" && !slices.Contains(d.Options, d.Value) {
			d.Options = append(d.Options, d.Value)
		}
		bar = append(bar, d)
	}
	return bar
}
