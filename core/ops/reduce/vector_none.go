package reduce

func (*familyTable) accelerate() {}
