package versioner_test

import (
	"fmt"

	"github.com/rvobserver/rvobserver/versioner"
)

// As text, "100" would sort before "99".
func ExampleParse() {
	written, _ := versioner.Parse("100")
	cached, _ := versioner.Parse("99")
	fmt.Println(cached < written)

	_, err := versioner.Parse("0")
	fmt.Println(err != nil)
	// Output:
	// true
	// true
}
