package topo

// A Route is the tasks that one tuple will reach.
type Route struct{ targets [][]int }

// A Router chooses a tuple's tasks ahead of its emit, and tells trace of each, for a goroutine that must know them without
// waiting for the task's next call. Its error is a panic in a grouping's function.
type Router[T any] func(v T, trace func(component string, task int)) (Route, error)

// Router returns a Router that any one goroutine may use.
func (o Out[T]) Router() Router[T] {
	plot := o.wired().Router()
	return func(v T, trace func(string, int)) (Route, error) {
		targets, err := plot(v, trace)
		return Route{targets}, err
	}
}

// EmitRouted is Emit along a route from a Router of this Out. With the zero Route, it is just Emit.
func (o Out[T]) EmitRouted(v T, r Route) { o.wired().SendRouted(v, r.targets) }
