package pybridge

import "github.com/tensorwire/tensorwire/core/eager"

// ReadTogether reads variables with no other thread's write between them. They and their values are separated by commas.
func ReadTogether(variables string, site int64) string {
	return text(func() (string, error) {
		numbers, err := parseInts[int64](variables)
		if err != nil {
			return "", err
		}
		handles, err := loadAll(nil, numbers)
		if err != nil {
			return "", err
		}
		defer eager.ReleaseAll(handles)
		values, err := client.ReadTogether(caller(site), handles)
		return storeAll(values), err
	})
}
