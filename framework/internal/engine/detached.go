package engine

// Router returns a function with which one other goroutine routes a bolt's tuples ahead of SendRouted.
func (o *Outlet[T]) Router() func(v T, trace func(string, int)) ([][]int, error) {
	var routers []router[T]
	for i, route := range o.stream.Routes {
		routers = append(routers, newRouter(o.op, route, o.routers[i].link))
	}
	return func(v T, trace func(string, int)) (targets [][]int, err error) {
		err = protect(func() error {
			targets = plotWith(routers, v, NoTask, trace)
			return nil
		})
		return targets, err
	}
}

// SendRouted sends a tuple where a Router of this outlet said that it would go.
func (o *Outlet[T]) SendRouted(v T, targets [][]int) {
	if o.queue != nil {
		o.queue.add(v, o.op.Time(), NoTask, targets)
		return
	}
	o.value = v
	o.send(o.task.time, NoTask, targets)
}
