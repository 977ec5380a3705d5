package file

// Stripe lets a small file be split.
func Stripe(bytes int64) ReadOption { return func(o *readOptions) { o.stripe = bytes } }
