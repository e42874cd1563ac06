// Command tensorwire runs a worker.
package main

func main() {}
