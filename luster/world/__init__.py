"""The ontology, the venues, bookings, goals and the referee. No torch and no gradio."""
