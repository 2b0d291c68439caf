package check

// MaxWalked lets a test reach the limit with a few files.
var MaxWalked = &maxWalked
