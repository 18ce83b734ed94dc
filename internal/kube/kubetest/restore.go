package kubetest

// Restore creates an object that a real cluster has stored, with the UID, generation and creation time that it had there.
func (s *Server) Restore(o *Object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// No reader sees it before the lock is released.
	stored := s.store(resourceOf(o), nil, o.DeepCopy())
	stored.SetUID(o.GetUID())
	stored.SetGeneration(o.GetGeneration())
	stored.SetCreationTimestamp(o.GetCreationTimestamp())
}
