package input

import (
	"github.com/rvobserver/rvobserver/internal/core/resource"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer"
)

// Samples returns an item for a dry run of each object in the files. expect is ExpectAdmitted or ExpectRejected.
func Samples(files []File, expect observer.Expect, namespace, because string) ([]observer.Item, error) {
	reader := manifestReader{samples: true}
	if err := reader.readAll(files); err != nil {
		return nil, err
	}
	items := itemsOf(reader.objects, expect, namespace)
	for i, d := range reader.objects {
		if d.Sample == nil || d.APIVersion == "" {
			return nil, badInput("%s: is not a whole object with an apiVersion, which a dry run needs", d.Origin)
		}
		_, group := d.nameAndGroup()
		*items[i][0].Declared = tier.Declared{
			Origin: d.Origin, Sample: d.Sample, Because: because,
			MayBeNew: group != d.APIVersion && resource.IsCustom(group),
		}
	}
	return items, nil
}
