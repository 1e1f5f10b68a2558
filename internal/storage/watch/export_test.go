package watch

const FewFolders, DelayPerFolder = fewFolders, delayPerFolder
