"""Weight files: headers, layouts, one reader, writers and q4nx. Nothing here knows F5 or Sinhala."""
