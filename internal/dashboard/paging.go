package dashboard

// paging says which part of a list is shown.
type paging struct {
	// Total counts the rows that pass the filters, on all pages.
	Total   int `json:"total"`
	Page    int `json:"page"`
	Pages   int `json:"pages"`
	PerPage int `json:"perPage"`
}

// list is one page of rows. Past the last page it is empty.
type list[Row any] struct {
	paging
	Items []Row `json:"items"`
}

// paginate builds rows only for the page that q asks for.
func paginate[T, Row any](q query, all []T, row func(T) Row) list[Row] {
	p := paging{Total: len(all), Page: q.number("page", 1), PerPage: q.number("perPage", defaultPerPage)}
	p.Pages = (p.Total + p.PerPage - 1) / p.PerPage
	items := []Row{}
	for i := p.First() - 1; i < p.Last(); i++ {
		items = append(items, row(all[i]))
	}
	return list[Row]{p, items}
}

func same[T any](value T) T { return value }

// First is the number of the page's first row, counted from 1.
func (p paging) First() int { return (p.Page-1)*p.PerPage + 1 }

// Last is the number of the page's last row.
func (p paging) Last() int { return min(p.Page*p.PerPage, p.Total) }

// PastEnd reports whether there are rows, but none on this page.
func (p paging) PastEnd() bool { return p.Total > 0 && p.Page > p.Pages }

// Previous is the nearest earlier page that has rows, or 0.
func (p paging) Previous() int { return min(p.Page-1, p.Pages) }

// Next is the next page, or 0.
func (p paging) Next() int {
	if p.Page >= p.Pages {
		return 0
	}
	return p.Page + 1
}

// pager is what the links to other pages are made from.
type pager struct {
	Query query
	paging
}

func (p paging) pages() paging { return p }

// top is the start of a list.
type top[Row any] struct {
	Items []Row `json:"items"`
	More  int   `json:"more"`
}

func topOf[T, Row any](all []T, n int, row func(T) Row) top[Row] {
	t := top[Row]{Items: []Row{}, More: max(0, len(all)-n)}
	for _, item := range all[:len(all)-t.More] {
		t.Items = append(t.Items, row(item))
	}
	return t
}
