"""Label sets, which give each training image one label: drawn under a bias, or imported."""
